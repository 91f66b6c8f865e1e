"""The bundled models, a file each, written with the public names only."""
