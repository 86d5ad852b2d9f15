"""Reading users' files: rows in any format, and the tasks in them."""
