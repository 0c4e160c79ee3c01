"""The drawing for CAD: every face at true size in model space, and sheets to issue in paper space."""
