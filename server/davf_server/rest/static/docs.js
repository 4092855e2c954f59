// With a validator, Swagger UI would send the schema's address to swagger.io.
SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#docs",
  validatorUrl: null,
  tryItOutEnabled: true,
});
