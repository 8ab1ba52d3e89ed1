"""The release's number. The package's metadata and the extension both take it from here."""

VERSION = "0.3.0"
