"""The dashboard's page, and the data that it shows."""
