#!/usr/bin/env python
from gridex_site.cli import main

if __name__ == "__main__":
    main()
