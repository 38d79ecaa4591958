"""`python -m gpusel`"""

from gpusel.cli import main

if __name__ == "__main__":
    main()
