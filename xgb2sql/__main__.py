from xgb2sql.cli import main

main(prog_name="xgb2sql")
