"""Our trainers inside a real Dassl. Nothing outside this folder imports Dassl."""
