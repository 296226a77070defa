from pagelens.cli import main

main()
