"""What the SQL stores share: the tables, their statements and the connections."""
