"""hubbub's own API: agents, mail, spaces, agent sets and the model's code."""
