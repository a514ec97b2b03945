from manyclass._cli.app import main

main()
