from muster_tools.cli import main

main()
