from tockd.cli.main import main

raise SystemExit(main())
