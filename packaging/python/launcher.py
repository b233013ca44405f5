"""Starts the `cairn` binary that came in the same wheel."""

import os
import sys
from importlib.metadata import files


def main() -> None:
    # The installer's record says where the binary went, whatever the kind of environment.
    installed = (str(file.locate()) for file in files(__spec__.name) or [] if file.name == "cairn")
    binary = next(filter(os.path.isfile, installed), None)
    if binary is None:
        sys.exit("cairn: the binary is missing from this package; install the package again")
    # The binary becomes this process, so signals, standard input and the exit status are its own.
    os.execv(binary, [binary, *sys.argv[1:]])


if __name__ == "__main__":
    main()
