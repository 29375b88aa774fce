"""`python -m tfrio`, the same as the `tfrio` command."""

from ._cli import main

if __name__ == "__main__":
    main()
