from sameone.cli.main import main

main()
