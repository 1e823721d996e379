name: edit_file
