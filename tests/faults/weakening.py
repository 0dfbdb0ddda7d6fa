"""Building a weir with a flaw, to show that a trial notices it."""
import subprocess

from support.server import ROOT, WEIR


def build_weakened(folder, path, old, new):
    """Links weir as its build does, but with a changed copy of one file ahead of the real one."""
    text = (ROOT / path).read_text()
    assert text.count(old) == 1, f"{path} no longer has {old}"
    (folder / "weak.c").write_text(text.replace(old, new))
    commands = subprocess.check_output(["ninja", "-t", "commands", "weir"], cwd=WEIR.parent,
                                       text=True).splitlines()
    [compiler] = [each.partition(" -MD ")[0] for each in commands if each.endswith(f"/{path}")]
    for command in (f"{compiler} -w -c {folder}/weak.c -o {folder}/weak.o",
                    commands[-1].replace(" -o weir ", f" -o {folder}/weir {folder}/weak.o ")):
        subprocess.run(command, shell=True, cwd=WEIR.parent, check=True)
    return folder / "weir"
