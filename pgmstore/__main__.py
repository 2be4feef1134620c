"""`python -m pgmstore` is the pgmstore command."""

from pgmstore.cli import main

if __name__ == "__main__":
    main()
