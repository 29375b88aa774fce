"""Remote files, through fsspec. Nothing here is imported until a URL is used."""
