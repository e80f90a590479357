from ruld.cli import main

main()
