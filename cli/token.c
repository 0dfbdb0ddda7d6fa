#include "broker/auth/token.h"

#include <getopt.h>
#include <stdlib.h>
#include <time.h>

#include "broker/core/config_text.h"
#include "cli/subcommand.h"
#include "store/base/number.h"

enum { DEFAULT_LIFETIME_SECONDS = 3600 };

struct request {
    char *config_file;
    const char *secret, *secret_file, *audience, *subject, *lifetime;
    json_t *read, *write;
    bool is_text; /* so far, all that goes into the token is UTF-8 */
};

static bool parse_arguments(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"secret", required_argument, NULL, 's'},   {"secret-file", required_argument, NULL, 'f'},
        {"subject", required_argument, NULL, 'u'},  {"lifetime", required_argument, NULL, 'l'},
        {"read", required_argument, NULL, 'r'},     {"write", required_argument, NULL, 'w'},
        {"audience", required_argument, NULL, 'a'}, {0},
    };
    opterr = 0; /* it would quote a mistyped option, secret and all */
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 's')
            request->secret = optarg;
        else if (option == 'f')
            request->secret_file = optarg;
        else if (option == 'u')
            request->subject = optarg;
        else if (option == 'l')
            request->lifetime = optarg;
        else if (option == 'a')
            request->audience = optarg;
        else if (option == 'r' || option == 'w')
            request->is_text &=
                json_array_append_new(option == 'r' ? request->read : request->write,
                                      json_string(optarg)) == 0;
        else
            return false;
    }
    request->config_file = argv[optind];
    return argc - optind <= 1 && !(request->secret && request->secret_file);
}

static bool set(struct config *config, const char *name, struct slice value, struct error *error)
{
    return setting_parse(setting_find(slice_of(name)), config, value, error) ||
           error_wrap(error, "'%s'", name);
}

static bool configure(struct config *config, struct request *request, struct error *error)
{
    const struct setting *secret = setting_find(SLICE("jwt-secret"));
    if (!config_read(config, request->config_file != NULL, &request->config_file, error) ||
        (request->secret && !set(config, "jwt-secret", slice_of(request->secret), error)) ||
        (request->secret_file &&
         !config_read_secret(secret, config, request->secret_file, error)) ||
        (request->audience && !set(config, "jwt-audience", slice_of(request->audience), error)))
        return false;
    if (!*config->jwt_secret)
        return error_set(error, "there is no secret to sign with: give --secret, --secret-file, or "
                                "a configuration file that has jwt-secret");
    return config_check(config, error);
}

static bool mint(const struct config *config, const struct request *request, struct error *error)
{
    int64_t now_seconds = time(NULL), lifetime_seconds = DEFAULT_LIFETIME_SECONDS;
    if (request->lifetime && (!number_parse(slice_of(request->lifetime), &lifetime_seconds) ||
                              lifetime_seconds < 1 || lifetime_seconds > INT32_MAX))
        return error_set(error, "--lifetime must be from 1 to %d seconds", INT32_MAX);
    if (!json_array_size(request->read) && !json_array_size(request->write) && request->is_text)
        return error_set(error, "the token would allow nothing: give --read or --write");
    json_auto_t *claims =
        json_pack("{sIs{sOsO}}", "exp", (json_int_t)now_seconds + lifetime_seconds, "weir", "read",
                  request->read, "write", request->write);
    if (!request->is_text ||
        (request->subject && json_object_set_new(claims, "sub", json_string(request->subject))) ||
        (*config->jwt_audience &&
         json_object_set_new(claims, "aud", json_string(config->jwt_audience))))
        return error_set(error, "the subject, the audience and the globs must be UTF-8");

    struct keyring *keyring = keyring_open(config, error);
    char *text = token_sign(keyring, claims);
    /* The limits are the server's, so its check says whether they were kept. */
    struct token token = {0};
    bool is_minted = token_verify(keyring, config->jwt_audience, slice_of(text), now_seconds * 1000,
                                  &token, error) &&
                     ((puts(text) != EOF && fflush(stdout) == 0) ||
                      error_from_errno(error, "writing the token"));
    permissions_unref(token.permissions);
    free(text);
    keyring_free(keyring);
    return is_minted;
}

static int token_main(int argc, char **argv)
{
    json_auto_t *read = json_array(), *write = json_array();
    struct request request = {.read = read, .write = write, .is_text = true};
    if (!parse_arguments(argc, argv, &request))
        return subcommand_misused(&token_subcommand);
    struct config config;
    struct error error;
    config_init(&config);
    bool is_minted = configure(&config, &request, &error) && mint(&config, &request, &error);
    config_close(&config);
    return is_minted ? EXIT_SUCCESS : subcommand_failed(&error);
}

const struct subcommand token_subcommand = {
    "token",
    "[FILE.conf] [--read GLOB ...] [--write GLOB ...] [--option value ...]",
    "Prints an HS256 token for the gateway, to try things out.",
    "  FILE.conf            Takes jwt-secret and jwt-audience from the server's file\n"
    "  --secret TEXT        The secret; other users of the machine can see a command line\n"
    "  --secret-file FILE   A file that holds only the secret\n"
    "  --read GLOB          Channels, streams and queues that it may read; repeat for more\n"
    "  --write GLOB         Likewise, that it may publish, add or push to\n"
    "  --subject NAME       Whose token it is, as presence shows\n"
    "  --lifetime SECONDS   Until it expires; 3600 by default\n"
    "  --audience NAME      Its aud\n",
    token_main,
};
