name: list_files
