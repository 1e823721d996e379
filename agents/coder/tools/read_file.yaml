name: read_file
