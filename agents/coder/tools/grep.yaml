name: grep
