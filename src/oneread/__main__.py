from oneread.cli import main

main()
