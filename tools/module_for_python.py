"""Builds the extension module of a finished build again for another Python, and prints where it is.

Only the bindings and nanobind are compiled, by the build's own commands. They are linked with the build's libraries.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

# A path in the build's folder python/, as a word of a command or after -I.
IN_PYTHON_FOLDER = re.compile(r"(?<= )(-I)?python/")


def setting_of(python: str, expression: str) -> str:
    return subprocess.check_output(
        [python, "-c", f"import sysconfig; print(sysconfig.{expression})"], text=True
    ).strip()


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("build", type=Path)
    cli.add_argument("python", help="the other interpreter")
    options = cli.parse_args()
    [module] = (options.build / "python/primref").glob("_core.*.so")
    target = str(module.relative_to(options.build))
    name = "_core" + setting_of(options.python, "get_config_var('EXT_SUFFIX')")
    if module.name in (name, "_core.abi3.so"):
        print(module)
        return

    headers = setting_of(options.python, "get_path('include')")
    if not Path(headers, "Python.h").exists():
        sys.exit(f"{options.python} has no headers in {headers}")
    folder = f"for-{name.split('.')[1]}"
    commands = subprocess.check_output(["ninja", "-C", options.build, "-t", "commands", target], text=True)
    for command in filter(IN_PYTHON_FOLDER.search, commands.splitlines()):
        command = IN_PYTHON_FOLDER.sub(rf"\1{folder}/", command)
        command = re.sub(r" -I\S*/python3\.\d+(?= )", f" -I{headers}", command)
        for output in re.findall(r" -o (\S+)", command):
            (options.build / output).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(command, shell=True, check=True, cwd=options.build, stdout=sys.stderr)
    built = options.build / folder / "primref" / module.name
    print(built.rename(built.with_name(name)))


if __name__ == "__main__":
    main()
