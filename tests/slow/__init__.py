"""The papers' runs, browsers and outside clients. `make test` does not import this folder."""
