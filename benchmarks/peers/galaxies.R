include("normals")(rows$velocity, m0 = 20, k0 = 0.05, a0 = 2, b0 = 2, points = c(10, 20, 23, 33))
