from histoscope.cli.app import main

main()
