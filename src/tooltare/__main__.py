from tooltare.cli.main import main

raise SystemExit(main())
