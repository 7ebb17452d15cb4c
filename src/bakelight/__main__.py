from bakelight.cli import main

main()
