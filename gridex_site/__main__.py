from gridex_site.cli import main

main()
