"""`python -m pyverify` is the `pyverify` command."""

from pyverify.cli import main

if __name__ == "__main__":
    main()
