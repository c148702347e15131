"""MLflow's REST interface on an embedded workspace, for the relay of one command.

Run as a module with the workspace's folder, it prints its address, which has a secret path, and
serves until its standard input is closed.
"""

import logging
import os
import secrets
import sys
import threading
from pathlib import Path

from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.serving import make_server

from oneread.registry.mlflow import server
from oneread.registry.storage import Storage


def main() -> None:
    # The task gets each error in its reply. Logged too, it would land among the search's progress.
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
    server.attach(Storage(Path(sys.argv[1])))
    app = server.wsgi_app()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    secret = f"/{secrets.token_hex(16)}"
    listener = make_server("127.0.0.1", 0, DispatcherMiddleware(NotFound(), {secret: app}), True)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{listener.port}{secret}", flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
