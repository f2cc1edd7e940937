"""What a user of CrewAI can do."""

from prefixwatch.insights.fixes.recipe import STRIPPING, Recipe, Recipes

_NO_SETTING = Recipe(
    "CrewAI 1.15 rebuilds each turn that called a tool without its thinking, and no setting changes that. Try a later "
    "version, or report it to its makers. Until then, run a long tool loop that needs its reasoning outside the "
    "crew's agent, such as in a Flow step that calls the SDK."
)

RECIPES = Recipes(dict.fromkeys(STRIPPING, _NO_SETTING))
