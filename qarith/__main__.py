from qarith.cli import main

raise SystemExit(main())
