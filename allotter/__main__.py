from allotter.cli import main

main()
