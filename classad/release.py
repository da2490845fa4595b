"""This release's number. It stands here because asking the package's metadata takes 30 ms."""

VERSION = "0.2.0"
