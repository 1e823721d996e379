name: write_file
