"""`python -m steplog`."""

from steplog.cli.main import main

if __name__ == "__main__":
    main()
