from crdtd.cli import main

main()
