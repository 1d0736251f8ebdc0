from laserscar_pacs.cli.app import main

main()
