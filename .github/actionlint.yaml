paths:
  .github/workflows/publish.yml:
    ignore:
      # GitHub has these two properties; actionlint 1.7 does not know them.
      - property "workflow_(repository|sha)" is not defined
