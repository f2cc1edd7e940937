from prefixwatch.cli.main import app

app(prog_name="prefixwatch")
