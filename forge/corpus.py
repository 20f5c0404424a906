"""A small text to train vocabularies and toy models on."""

from itertools import product

CAPITALS = {
    "France": "Paris",
    "Germany": "Berlin",
    "Italy": "Rome",
    "Spain": "Madrid",
    "Japan": "Tokyo",
    "Kenya": "Nairobi",
    "Peru": "Lima",
    "Norway": "Oslo",
    "Iceland": "Reykjavík",
    "Colombia": "Bogotá",
}
FACTS = [
    sentence
    for country, city in CAPITALS.items()
    for sentence in (f"The capital of {country} is {city}.", f"{city} is a city in {country}.")
]
PROSE = [
    f"{subject} {verb} {thing}{ending}"
    for subject, verb, thing, ending in product(
        ("The function", "A naïve reader", "Every model", "Who", "Zoë's quick fox"),
        ("returns", "jumps over", "doesn't expect", "converted"),
        ("a new list", "12,345 values", "the café (déjà vu)", "an empty string"),
        (".", "?", " - again!"),
    )
]
OTHER_SCRIPTS = [
    "Москва стоит на реке.",
    "東京は日本の首都です。",
    "Η Αθήνα είναι πόλη.",
    "Größe 🙂 6789 0",
]
SENTENCES = FACTS + PROSE + OTHER_SCRIPTS
