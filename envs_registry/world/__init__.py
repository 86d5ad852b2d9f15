"""A seeded, generated world of films, companies, people and cities."""
