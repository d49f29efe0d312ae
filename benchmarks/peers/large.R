include("normals")(rows$y, m0 = 0, k0 = 0.1, a0 = 2, b0 = 0.5, points = c(-2.5, 0, 1.5))
