from hubport.cli import main

main()
