"""Results for people: tables, plots and reports."""
