"""Certificates for localhost and for clients."""
import datetime
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption, Encoding, NoEncryption, PrivateFormat)


class Identity:
    """A new key and its certificate, in `folder`. Without an `issuer` it is an authority."""

    def __init__(self, folder, name="localhost", issuer=None, rsa_bits=None, passphrase=None,
                 days_left=1, is_authority=False):
        self.key = (rsa.generate_private_key(65537, rsa_bits) if rsa_bits
                    else ec.generate_private_key(ec.SECP256R1()))
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        signer = issuer or self
        now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
        certificate = (
            x509.CertificateBuilder().subject_name(self.name).issuer_name(signer.name)
            .public_key(self.key.public_key()).serial_number(x509.random_serial_number())
            .not_valid_before(now - 2 * day).not_valid_after(now + days_left * day)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
            .add_extension(x509.BasicConstraints(is_authority or not issuer, None), True)
            .sign(signer.key, hashes.SHA256()))
        self.der = certificate.public_bytes(Encoding.DER)
        folder.mkdir(exist_ok=True)
        self.cert_file, self.key_file = folder / "cert.pem", folder / "key.pem"
        self.cert_file.write_bytes(certificate.public_bytes(Encoding.PEM))
        encryption = BestAvailableEncryption(passphrase) if passphrase else NoEncryption()
        self.key_file.write_bytes(
            self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption))

    def flags(self, prefix="tls"):
        return f"--{prefix}-cert-file", self.cert_file, f"--{prefix}-key-file", self.key_file


def client_context(authority, identity=None):
    """Trusts only `authority`, and shows `identity` if there is one."""
    context = ssl.create_default_context(cafile=authority.cert_file)
    if identity:
        context.load_cert_chain(identity.cert_file, identity.key_file)
    return context


class Certificates:
    """An authority, and what it has signed for a server and for the client "ann"."""

    def __init__(self, folder):
        self.authority = Identity(folder / "authority", "authority")
        self.server = Identity(folder / "server", issuer=self.authority)
        self.ann = Identity(folder / "ann", "ann", self.authority)
        self.flags = (*self.server.flags(), "--tls-ca-cert-file", self.authority.cert_file)
        self.context = client_context(self.authority, self.ann)


def tls_flags(folder):
    """Writes a self-signed certificate and its key, and returns the gateway's flags for them."""
    return Identity(folder).flags("http-tls")
