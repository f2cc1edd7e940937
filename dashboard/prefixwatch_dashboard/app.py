"""The script that Streamlit runs. Start it with `prefixwatch dashboard`."""

from prefixwatch_dashboard.shell import main

main()
