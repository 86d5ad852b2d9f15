from agentflow_env.cli import main

main()
